"""One folder per scheduler, each turning its output into facts."""
