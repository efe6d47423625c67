"""What people see of a pipeline: the report, the live view, metrics, logs and pages."""
