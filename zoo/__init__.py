"""The models: one file or small package per family. `zoo.base` holds what they implement."""
