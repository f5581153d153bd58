"""What `doctor` and the guided set-up look at. Each check gives findings, and changes nothing."""
