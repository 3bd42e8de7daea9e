"""The planner: simulate a study to estimate its parameter recovery, power, duration and cost."""
