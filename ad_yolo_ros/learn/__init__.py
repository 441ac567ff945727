"""All that needs gradients. Only this package and export import torch."""
