"""The operator's calls: `client.admin`."""
