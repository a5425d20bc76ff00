"""Mail in doubt, shown to its owner: what the weekly digest and the report have in common."""
