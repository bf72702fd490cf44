"""From files and sentences to blocks of text, and from those to word ids."""
