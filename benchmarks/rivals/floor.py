"""The floor: a FastAPI handler that parses the body and returns a fixed card."""

import json

from fastapi import FastAPI, Request

app = FastAPI()
ANSWER = {"cards": [{"summary": "A fixed card", "indicator": "info", "source": {"label": "floor"}}]}


@app.post("/cds-services/{id}")
async def hook(request: Request):
    json.loads(await request.body())
    return ANSWER
