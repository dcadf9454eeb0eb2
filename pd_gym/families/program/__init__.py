"""The program family: fetch a reference executable, record its cases, and grade against them."""
