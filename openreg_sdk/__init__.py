"""What every backend shares: codegen, build, runtime and tools. Importing it activates nothing."""
