"""Operations on a stored study: analysis, survey, status, transfer and erasure."""
