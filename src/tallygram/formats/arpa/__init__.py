"""ARPA, the text that other toolkits share: read in any dialect, written in the strictest."""
