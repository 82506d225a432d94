"""What people on call look at: incidents with their pictures, keys, and maintenance."""
