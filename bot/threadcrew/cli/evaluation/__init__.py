"""`threadcrew eval`: its cases, and how they are run and judged."""
