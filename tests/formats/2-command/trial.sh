echo "hpsearch: {\"step\": 1, \"loss\": $1}"
