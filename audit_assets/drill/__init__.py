"""The fault drill, which injects faults into a scratch copy to see which are caught."""
