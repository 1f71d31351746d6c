"""`doctor`: what can be told, from an agent's own variables, about whether it is recorded."""
