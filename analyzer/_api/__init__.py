"""The public classes. This is the one place that joins the layers below."""
