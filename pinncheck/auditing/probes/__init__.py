"""The checks behind the findings. Each yields a finding, or nothing."""
