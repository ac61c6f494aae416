"""From complete cases and a statistic to a result: one driver for tests, and one for estimates."""
