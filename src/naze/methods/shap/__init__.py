"""The algorithms behind `naze.shap` on a table. Each is an `Engine` for one kind of model."""
