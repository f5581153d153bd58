"""Full-text search: the operator's documents, in an index file of their own, and any handful of short texts."""
