"""How results show themselves: as text, HTML, data frames and plots."""
