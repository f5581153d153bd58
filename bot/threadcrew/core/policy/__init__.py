"""Pure rules for who may do what, who may see what, and how calls share a budget."""
