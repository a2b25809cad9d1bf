"""From whatever users pass in to checked, plain values. Nothing here knows about chains."""
