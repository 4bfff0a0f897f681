"""From the rows that a user gives to the numbers that a solver sees."""
