"""What runs a network: torch, or OpenVINO on its exported graph."""
