"""`distil`: train a student of any kind, and hold it to its teacher."""
