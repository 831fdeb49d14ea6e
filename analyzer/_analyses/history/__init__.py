"""What users ask and say of models over time: their versions, their costs and their labels."""
