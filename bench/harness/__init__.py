"""Times the sides of each row, judges the result and publishes it."""
