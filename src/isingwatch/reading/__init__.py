"""Files, frames and pipes, turned into named columns."""
