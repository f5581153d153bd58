"""The checks of `doctor` and the guided set-up. Each gives findings, and only the live ones change anything."""
