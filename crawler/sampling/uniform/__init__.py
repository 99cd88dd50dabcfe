"""The uniform design's crawl: windows of a frame, their profiles, and a subsample of their lists."""
