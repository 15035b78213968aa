"""What `openreg check-driver` runs. It calls a driver directly, and needs no torch."""
