"""What an agent is told: its prompt, commands, skills and memory files."""
