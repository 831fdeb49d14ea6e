"""Programs beside each other: how two differ, and which of many are alike."""
