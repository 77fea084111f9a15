"""What a folded tensor holds at other sizes."""
