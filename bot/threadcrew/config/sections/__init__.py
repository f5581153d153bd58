"""The parts of the config file that the rest of the program reads as they are written."""
