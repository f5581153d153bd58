"""What agents remember of members, channels and servers: its rules, its tools and its commands."""
