"""Reviews: people judge the rows that matter most, and the ranking learns from their verdicts."""
