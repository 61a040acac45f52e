"""From price files in any layout to one frame of bars."""
