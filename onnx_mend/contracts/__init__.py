"""Dynamic-axes contracts."""
