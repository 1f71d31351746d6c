"""What people and supervisors read and sign. It needs the state and a few rows, and no history."""
