"""What labels are: classes, the votes that decide them, and Label Studio's form of those votes."""
