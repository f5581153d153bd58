"""The Discord surface: logging in, reading messages, answering commands and sending posts."""
