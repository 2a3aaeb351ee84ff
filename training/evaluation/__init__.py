"""The papers' evaluations, over any folders of photos and styles."""
