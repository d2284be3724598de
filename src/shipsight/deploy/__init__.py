"""Gets a model ready for a small device: export, quantisation and distillation."""
