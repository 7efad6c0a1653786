"""Make models from models: mixing and pruning."""
