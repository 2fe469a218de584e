"""What the coordinator and the tool worker share: taking work, keeping leases, draining, health."""
