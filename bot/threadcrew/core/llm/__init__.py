"""What passes to and from a language model: the provider interface, transcripts, and the cleaning of replies."""
