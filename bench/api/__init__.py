"""The Python interface. `bench` exports its functions; the commands call the same jobs."""
