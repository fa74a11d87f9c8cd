"""From frames to a sentence: trained models, local vision-language models and endpoints."""
