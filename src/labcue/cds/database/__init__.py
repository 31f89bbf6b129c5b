"""What labcue keeps: every call's assessment, its cards, and the feedback on them."""
