"""The user's function as a graph of operations, and what can be proven about its rows."""
